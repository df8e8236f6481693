"""The program that submits a RayJob. Any edit to it, even to a comment, runs users' jobs again."""
