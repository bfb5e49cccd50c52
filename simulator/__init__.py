"""Traffic, scoring, fitting and simulated users, and the video and routing studies."""
