"""The words of a question that say nothing of its subject, in their folded form."""

_LISTS = {
    "english": """a about am an and any anyone anything are as at be been but by can could d did do
        does for from had has have he her his how i if in into is it its ll m me much many my of on
        or our please re s she should so some t than that the their them there these they this those
        to us ve was we were what when where which who whom whose why will with would you your""",
    "italian": """a abbiamo ad agli ai al all alla alle allo anche c che chi ci come con cosa cui d
        da dai dal dall dalla degli dei del dell della delle dello devo di dove e ed gli ha hanno ho
        i il in io l la le lo ma mi mia mie miei mio ne nei nel nell nella nelle noi nostra nostro o
        per perche posso puo qual quale quali quando quanti quanto questa questo se si sono su sui
        sul sulla tra un una uno""",
    "german": """aber als am an auf aus bei bin das dass dem den der des die du ein eine einem einen
        einer es fur gibt habe haben hat ich ihr im in ist kann man mein meine mich mir mit muss
        nach oder sich sie sind uber um und uns unser unsere vom von wann war warum was welche
        welcher wer werden wie wir wird wo zu zum zur""",
    "french": """a ai au aux avec c ce ces cette combien comment d dans de des dois du elle en est
        et il ils j je l la le les m ma me mes mon notre nous on ou par peut peux pour pourquoi puis
        qu quand que quel quelle quelles quels qui quoi s sa se ses son sont sur t un une vous y""",
    "spanish": """a al como con cual cuales cuando cuanto cuantos de debo del donde el en es esta
        este hay la las le lo los me mi mis nos nuestra nuestro o para por puedo que quien se si
        sobre son su sus tengo un una y yo""",
    "portuguese": """a ao as com como da das de devo do dos e ela ele em esta este eu ha me meu
        minha na nas no nos nossa nosso o onde os ou para por posso quais qual quando quanto que
        quem sao se sobre um uma""",
    "dutch": """aan als bij dat de die dit een en er heb heeft het hoe hoeveel ik in is je kan met
        mijn moet naar of om ons onze op over te van voor waar waarom wanneer wat we welke wie wij
        wordt zijn""",
    "russian": """а бы в во вы где для до если есть за и из или к как какая какие какой когда кто
        ли мне мой можно мы на наш о об от по почему с сколько у что это я""",
}
STOPWORDS = {language: frozenset(words.split()) for language, words in _LISTS.items()}
