ork_unit_test(pool ork_base)
