from xplain_i2i.cli import main

main()
