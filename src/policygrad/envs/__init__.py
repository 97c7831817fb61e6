"""Find, check and step environments; the compiled twins; and the tasks that ship with policygrad."""
