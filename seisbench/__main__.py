from seisbench.cli import main

main()
