---- MODULE commit ----
EXTENDS Integers, Sequences
CONSTANT N
Stores == 1..N
Last(i) == i = N

(* --algorithm commit {
variables rows = [s \in Stores |-> FALSE], down = [s \in Stores |-> <<>>], up = [s \in Stores |-> <<>>];

process (coordinator = 0) variables i = 1, agreed = TRUE; {
  prepare: down[i] := Append(down[i], "prepare");
           if (Last(i)) { i := 1 } else { i := i + 1; goto prepare };
  collect: await up[i] # <<>>;
           agreed := agreed /\ Head(up[i]) = "yes";
           up[i] := Tail(up[i]);
           if (Last(i)) { i := 1 } else { i := i + 1; goto collect };
  tell:    down[i] := Append(down[i], IF agreed THEN "commit" ELSE "abort");
           if (Last(i)) { agreed := TRUE } else { i := i + 1; goto tell };
}

process (store \in Stores) variable vote = ""; {
  wait:    await down[self] # <<>>; down[self] := Tail(down[self]);
  lock:    await ~rows[self]; rows[self] := TRUE;
  choose:  with (v \in {"yes", "no"}) vote := v;
  answer:  up[self] := Append(up[self], vote); vote := "";
  learn:   await down[self] # <<>>; down[self] := Tail(down[self]);
  unlock:  rows[self] := FALSE;
}
} *)
====
