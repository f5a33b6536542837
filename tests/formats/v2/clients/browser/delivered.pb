
$
search_engine€ÛæÊ*Z€ÁÄ=U5/Ñ*Ø3Ñ¨T:­¾ÿO4