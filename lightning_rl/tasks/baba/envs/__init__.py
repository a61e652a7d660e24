"""The Baba tasks as environments, with their level generators and their pictures."""
