"""What an item earns, and how shoppers respond to an offer of it."""
