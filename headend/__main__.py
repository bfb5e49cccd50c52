from headend.cli.main import main

main()
