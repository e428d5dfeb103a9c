bool taken[N];

#define LOW (_pid == N - 1 -> 0 : _pid)
#define HIGH (_pid == N - 1 -> _pid : _pid + 1)

inline meal() {
  d_step { !taken[LOW] -> taken[LOW] = true };
  d_step { !taken[HIGH] -> taken[HIGH] = true };
  skip; /* eat */
  taken[HIGH] = false;
  taken[LOW] = false
}

active [N] proctype philosopher() {
  meal();
  meal();
end: false /* Staying alive keeps the deaths of processes out of the search. */
}
