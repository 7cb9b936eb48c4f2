"""What `tasks.judge` is made of, and how its verdict is shown."""
