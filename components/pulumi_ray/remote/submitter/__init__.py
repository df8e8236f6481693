"""The program that submits a RayJob. An edit to it updates users' jobs, and runs none again."""
