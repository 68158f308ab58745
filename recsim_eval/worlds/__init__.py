"""The hidden truth: users, items, attention, responses and dynamics."""
