000100* One field of each kind, with the margins of a real copybook.    NUMBERS
000200 01  NUMBERS-RECORD.                                              NUMBERS
000300     05  ROW-ID          PIC 9(4).                                NUMBERS
000400     05  LABEL-TEXT      PIC X(8).                                NUMBERS
000500     05  ZONED           PIC S9(5)V99.                            NUMBERS
000600     05  SIGN-FIRST      PIC S999 SIGN LEADING.                   NUMBERS
000700     05  SIGN-APART      PIC S999                                 NUMBERS
000800                         SIGN IS TRAILING SEPARATE CHARACTER.     NUMBERS
000900     05  PACKED-FIELDS   COMP-3.                                  NUMBERS
001000         10  PACKED-EVEN PIC S9(4)V99.                            NUMBERS
001100         10  PACKED-LONG PIC S9(29)V99.                           NUMBERS
001200     05  THOUSANDS       PIC 99PPP.                               NUMBERS
001300     05  TINY            PIC SVPP99.                              NUMBERS
001400     05  FILLER          PIC X(3).                                NUMBERS
001500     05  HALF            PIC S9(4) COMP.                          NUMBERS
001600     05  WORD            PIC S9(7)V99 BINARY.                     NUMBERS
001700     05  DOUBLE-WORD     PIC S9(18) COMP-4.                       NUMBERS
001800     05  MACHINE         PIC S9(9) COMP-5.                        NUMBERS
001900     05  SHORT-FLOAT     COMP-1.                                  NUMBERS
002000     05  LONG-FLOAT      COMP-2.                                  NUMBERS
002100     05  EDITED          PIC ZZ,ZZ9.99CR.                         NUMBERS
002200     05  BORN            PIC 9(7) COMP-3.                         NUMBERS
