from longcast.cli import main

main()
