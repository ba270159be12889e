"""Language models beside llama.cpp, and the server under load."""
