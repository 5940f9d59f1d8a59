"""What a whole sweep says: its answers, then whatever casts doubt on them."""
