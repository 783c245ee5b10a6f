from rbfkit.cli import main

main()
