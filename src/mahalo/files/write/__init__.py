"""Write a table back, with what a job made of it."""
