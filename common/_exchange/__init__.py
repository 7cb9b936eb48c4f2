"""A network as neutral steps, their weights in the frameworks' terms, and a module for each."""
