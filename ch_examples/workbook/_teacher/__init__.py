"""The teacher's side: assignments, who handed in what, the roster, and what goes back."""
