"""The projects of check_projects.py, and what they share."""
