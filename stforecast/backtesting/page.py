def fold_line(fold):
    return f"{fold['start']} {fold['model']['overall']['mae']:.2f} {fold['week_ago']['overall']['mae']:.2f} {fold['coverage']:.3f} {fold['coverage_unadapted']:.3f} {[d['sensor'] for d in fold['drift']]}"


def write_page(*a):
    pass
