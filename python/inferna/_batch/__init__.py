"""`inferna batch`: a file of prompts to a file of replies, in order and resumably."""
