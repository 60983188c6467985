       01  ORDER-RECORD.
           05  ACTION              PIC X.
           05  RECORD-TYPE         PIC X.
               88  IS-ORDER        VALUE 'O'.
           05  ORDER-NO            PIC 9(5) COMP-3.
           05  CUSTOMER            PIC X(10).
           05  NOTE REDEFINES CUSTOMER.
               10  NOTE-TEXT       PIC X(8).
           05  LINE-COUNT          PIC 9.
           05  ORDER-LINE          OCCURS 0 TO 3 TIMES
                                   DEPENDING ON LINE-COUNT.
               10  ITEM            PIC X(4).
               10  QUANTITY        PIC S999 COMP-3 OCCURS 2.
           05  STATE               PIC XX.
