"""What Outlast runs on this machine when it is given no Temporal server. `embedded` is the way in."""
