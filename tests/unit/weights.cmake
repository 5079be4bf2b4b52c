ork_unit_test(formats ork_weights)
