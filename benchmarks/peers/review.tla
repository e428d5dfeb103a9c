---- MODULE review ----
EXTENDS Integers, Sequences
CONSTANT N
Writers == 1..N

(* --algorithm review {
variables doc = FALSE, references = FALSE, drafts = [w \in Writers |-> <<>>], replies = [w \in Writers |-> <<>>];

process (writer \in Writers) {
  research: skip;
  lockDoc:  await ~doc; doc := TRUE;
  draft:    skip;
  freeDoc:  doc := FALSE;
  submit:   drafts[self] := Append(drafts[self], "draft");
  hear:     await replies[self] # <<>>;
            with (reply = Head(replies[self])) {
              replies[self] := Tail(replies[self]);
              if (reply = "revise") goto research;
            };
  lockRefs: await ~references; references := TRUE;
  freeRefs: references := FALSE;
}

process (editor = 0) variables pending = Writers, author = 0; {
  take:     with (w \in {p \in pending : drafts[p] # <<>>}) { author := w; drafts[w] := Tail(drafts[w]) };
  judge:    either goto accept or goto revise;
  revise:   replies[author] := Append(replies[author], "revise"); author := 0; goto take;
  accept:   replies[author] := Append(replies[author], "accept");
            pending := pending \ {author};
            author := 0;
            if (pending # {}) goto take;
}
} *)
====
