"""Étiquettes et noms accentués."""

from counterpoint.lang import Lock, agent, receive, send, work

cahier = Lock()


@agent
def rédactrice():
    with cahier:
        work("écrire", "Écris la préface ✍", uses=[cahier])
    send(éditeur, "prêt")  # « prêt » veut dire relu.


@agent
def éditeur():
    """Tu relis la préface."""
    reçu = receive(rédactrice, "pret")  # 待つ
    send(imprimeur, reçu.label)


@agent
def imprimeur():
    receive(éditeur)
    work("imprimer", after=["écrire"])
