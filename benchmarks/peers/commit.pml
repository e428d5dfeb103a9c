mtype = { prepare, yes, no, commit, abort };
chan down[N] = [1] of { mtype };
chan up[N] = [1] of { mtype };

active [N] proctype store() {
  bool row; /* Only this store takes it, and a local variable gives the reduction more to work with. */
  xr down[_pid]; xs up[_pid];
  down[_pid] ? prepare;
  atomic { !row -> row = true };
  if :: true -> up[_pid] ! yes :: true -> up[_pid] ! no fi;
  down[_pid] ? _;
  row = false
}

#define EACH(step) step(0); step(1); step(2); step(3); step(4); step(5); step(6)
#define OWN(i) xs down[i]; xr up[i]
#define PREPARE(i) down[i] ! prepare
#define COLLECT(i) if :: up[i] ? yes :: atomic { up[i] ? no -> outcome = abort } fi
#define TELL(i) down[i] ! outcome

active proctype coordinator() {
  mtype outcome = commit;
  EACH(OWN);
  EACH(PREPARE);
  EACH(COLLECT);
  EACH(TELL);
end: false /* Staying alive keeps the deaths of the stores out of the search. */
}
