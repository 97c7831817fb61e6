"""Sources of experience: Python environments on the host, compiled ones, and a teacher's demonstrations."""
