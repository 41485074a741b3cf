from polc._command import main

main()
