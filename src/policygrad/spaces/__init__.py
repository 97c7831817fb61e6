"""Between members of Gymnasium's spaces and the named arrays that networks read and write."""
