"""Asking a language model: the endpoint's client, and stored replies."""
