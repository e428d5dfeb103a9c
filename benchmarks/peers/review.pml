mtype = { draft, accept, revise };
chan drafts[N] = [1] of { mtype };
chan replies[N] = [1] of { mtype };
bool doc, references;

active [N] proctype writer() {
  chan out = drafts[_pid], back = replies[_pid];
  xs out; xr back;
  do
  :: skip; /* research */
     d_step { !doc -> doc = true };
     skip; /* draft */
     doc = false;
     out ! draft;
     if :: back ? revise :: back ? accept -> break fi
  od;
  atomic { !references -> references = true };
  references = false
}

#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5)
#define NAME(i) chan from##i = drafts[i], to##i = replies[i];
#define OWN(i) xr from##i; xs to##i;
#define SERVE(i) :: from##i ? draft -> if :: true -> to##i ! revise :: true -> to##i ! accept fi

active proctype editor() {
  EACH(NAME)
  EACH(OWN)
end: /* A writer that was accepted sends no more, so the editor needs no list of them. */
  do EACH(SERVE) od
}
