"""Side studies that share the learners' parts: buffered video, and Q-routing."""
