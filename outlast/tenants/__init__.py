"""One deployment's customers: the keys, budget and workspaces of each."""
