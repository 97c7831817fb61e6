from policygrad.cli import main

main()
