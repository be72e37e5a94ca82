"""What several frameworks' hosts use."""
