"""What `recommended` foresees of a whole test: clicks, then visits, then retention."""
