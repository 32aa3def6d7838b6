"""Run criteria side by side on any problem, and summarise and plot what happened."""
