"""Tools made from recorded HTTP traffic, and the replay that answers them."""
