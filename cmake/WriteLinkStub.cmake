# Writes link_stub.cpp: an empty definition of each symbol of LIBRARY, with its type and size.

execute_process(COMMAND ${NM} --dynamic --defined-only --portability ${LIBRARY}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "([^ \n]+) [TW] [^\n]*\n" ".text;.type \\1,%function;.globl \\1;\\1:.zero 4\n"
       listing "${listing}")
string(REGEX REPLACE "(_Z[^ \n]+) [A-Zu] [0-9a-f]+ ([0-9a-f]+)\n"
       ".data;.balign 16;.type \\1,%object;.size \\1,0x\\2;.globl \\1;\\1:.zero 0x\\2\n"
       listing "${listing}")
file(WRITE link_stub.cpp "asm(R\"(\n${listing}.text)\");\n")
