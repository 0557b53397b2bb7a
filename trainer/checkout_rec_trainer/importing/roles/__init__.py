"""Finds each column's role from what it holds. Its header is one more piece of evidence."""
