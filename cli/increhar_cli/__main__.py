from increhar_cli.main import main

main()
