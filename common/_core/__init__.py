"""What layers and networks rest on: number types, declarations, parameters and checks."""
