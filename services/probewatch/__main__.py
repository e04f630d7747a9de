from probewatch.cli.main import main

main()
