"""The panes and inputs from which screens are made."""
