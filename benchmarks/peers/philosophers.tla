---- MODULE philosophers ----
EXTENDS Integers
CONSTANT N
Seats == 0..N - 1
Low(i) == IF i = N - 1 THEN 0 ELSE i
High(i) == IF i = N - 1 THEN i ELSE i + 1

(* --algorithm philosophers {
variable taken = [f \in Seats |-> FALSE];

process (philosopher \in Seats) variable meals = 0; {
  first:    await ~taken[Low(self)]; taken[Low(self)] := TRUE;
  second:   await ~taken[High(self)]; taken[High(self)] := TRUE;
  eat:      skip;
  putHigh:  taken[High(self)] := FALSE;
  putLow:   taken[Low(self)] := FALSE;
            meals := meals + 1;
            if (meals < 2) goto first;
}
} *)
====
