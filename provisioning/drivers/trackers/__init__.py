"""Places where tickets are filed."""
