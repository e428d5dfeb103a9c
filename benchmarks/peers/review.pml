mtype = { draft, accept, revise };
chan drafts[N] = [1] of { mtype };
chan replies[N] = [1] of { mtype };
bool doc, references;

active [N] proctype writer() {
  xs drafts[_pid]; xr replies[_pid];
  do
  :: skip; /* research */
     d_step { !doc -> doc = true };
     skip; /* draft */
     doc = false;
     drafts[_pid] ! draft;
     if :: replies[_pid] ? revise :: replies[_pid] ? accept -> break fi
  od;
  atomic { !references -> references = true };
  references = false
}

#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5)
#define OWN(i) xr drafts[i]; xs replies[i];
#define SERVE(i) :: drafts[i] ? draft -> if :: true -> replies[i] ! revise :: true -> replies[i] ! accept fi

active proctype editor() {
  EACH(OWN)
end: /* A writer that was accepted sends no more, so the editor needs no list of them. */
  do EACH(SERVE) od
}
