"""Step 4: sets wrong rows aside, ends open stays, and refuses a result that can't be true."""
