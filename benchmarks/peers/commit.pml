mtype = { prepare, yes, no, commit, abort };
chan down[N] = [1] of { mtype };
chan up[N] = [1] of { mtype };

active [N] proctype store() {
  bool row; /* Only this store takes it, and a local variable gives the reduction more to work with. */
  chan orders = down[_pid], votes = up[_pid];
  xr orders; xs votes;
  orders ? prepare;
  atomic { !row -> row = true };
  if :: true -> votes ! yes :: true -> votes ! no fi;
  orders ? _;
  row = false
}

#define EACH(step) step(0); step(1); step(2); step(3); step(4); step(5); step(6)
#define NAME(i) chan orders##i = down[i], votes##i = up[i]
#define OWN(i) xs orders##i; xr votes##i
#define PREPARE(i) orders##i ! prepare
#define COLLECT(i) if :: votes##i ? yes :: atomic { votes##i ? no -> outcome = abort } fi
#define TELL(i) orders##i ! outcome

active proctype coordinator() {
  mtype outcome = commit;
  EACH(NAME);
  EACH(OWN);
  EACH(PREPARE);
  EACH(COLLECT);
  EACH(TELL);
end: false /* Staying alive keeps the deaths of the stores out of the search. */
}
